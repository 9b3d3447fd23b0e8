from typing import Annotated

from symml.cli import options
lazy from symml.cli.actions.distil import run_distil


def distil(
    model: options.ModelArgument,
    data: options.DataArgument,
    spec: Annotated[
        str | None, options.make_spec_option("Such as rules(max_conditions=8).")
    ] = None,
    output: options.OutputOption = None,
    name: options.ModelNameOption = None,
    allow: options.AllowOption = None,
) -> None:
    """Imitate any model with a short rule list, and report the fidelity."""
    run_distil(model, data, spec=spec, output=output, name=name, allow=allow)
