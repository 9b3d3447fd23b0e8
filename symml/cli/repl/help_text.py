"""The text of the REPL's `help` command."""

from symml.cli.repl.input_parser import CLI_COMMANDS

WELCOME = "symml: type a goal such as ancestor(ann, X), or `help`. Tab completes, and Ctrl-D quits."

QUERY_OPTIONS_HELP = "Options: --forward, --backward, --count, --limit N, --csv, --json, --all."
EXPLANATION_OPTIONS_HELP = "Options: --sentences, --json, --all (nothing folded)."

COMMAND_HELP = {  # (usage, summary, details that only `help COMMAND` shows)
    "query": ("GOAL", "answer a goal; the word `query` or `?-` is optional", QUERY_OPTIONS_HELP),
    "why": (
        "why [GOAL]",
        "prove a goal, or the last answer or classification",
        EXPLANATION_OPTIONS_HELP,
    ),
    "why_not": ("why not [GOAL | CLASS]", "show what it lacks", EXPLANATION_OPTIONS_HELP),
    "trace": ("trace [GOAL]", "show the rules that fire, by round", "Options: --json, --all."),
    "classify": (
        "classify FACTS [as CLASS]",
        "classify a case, such as `outlook = sunny, windy`",
        "It chains forward or, with `as CLASS`, backward. FACTS may be an observation's name.",
    ),
    "ask": (
        "ask GOAL | MODEL",
        "answer it, asking you for the missing facts that matter",
        "Reply yes, no, values (`wage, 900; tips, 40`), unknown, why or stop.",
    ),
    "add": (
        "add FACT",
        "add a fact; a rule or a block needs no `add`",
        "`NAME: if ... then CLASS.` adds or replaces one rule of the current classifier."
        " Start it with `before NAME` or `after NAME` to choose its position.",
    ),
    "retract": (
        "retract FACT | RULE | NAME",
        "remove it; `_` matches anything",
        "NAME is that of an observation, a model, a classifier's rule, a test or a constraint.",
    ),
    "list": ("list [NAME | all]", "show what is loaded, or one part of it", ""),
    "edit": (
        "edit [NAME]",
        "open the knowledge base in your editor, then read it again",
        "It opens the loaded file or, after unsaved changes, a copy. Set EDITOR to choose one.",
    ),
    "undo": ("undo", "take back the last change", "It never changes a file."),
    "load": ("load FILE...", "add knowledge bases, or open a model", ""),
    "reload": ("reload", "read the files again, and keep your changes", "--force drops them."),
    "save": (
        "save [FILE]",
        "write everything, comments included",
        "--force replaces a file that was not loaded, or that has changed since.",
    ),
    "use": ("use NAME", "choose the current model among several", ""),
    "limits": ("limits [NAME VALUE]", "show or set facts, depth, rounds and seconds", ""),
    "learn": ("learn [DATA] [--with SPEC]", "learn a model and make it the current one", ""),
    "predict": ("predict DATA", "apply the current model to a file", ""),
    "score": ("score DATA", "measure the current model", ""),
    "check": ("check [--data DATA]", "look for faults in what is loaded", ""),
    "test": ("test", "run the tests and constraints", ""),
    "diff": ("diff [OLD]", "compare a saved file with the current state", ""),
    "export": ("export FORMAT [-o FILE]", "write the current model as sql, html and so on", ""),
    "help": ("help [COMMAND]", "show this list, or more on one command", ""),
    "quit": ("quit", "exit the REPL", ""),
}


def format_overview() -> str:
    lines = [f"  {usage:<28}{summary}" for usage, summary, _ in COMMAND_HELP.values()]
    other_commands = ", ".join(name for name in CLI_COMMANDS if name not in COMMAND_HELP)
    if other_commands:
        lines.append(f"These run as in a shell: {other_commands}.")
    return "\n".join(lines)


def format_command_help(command: str) -> str:
    usage, summary, details = COMMAND_HELP[command]
    return f"{usage}\n  {summary[0].upper()}{summary[1:]}.\n  {details}".rstrip()
