# The hooks use the tools of the active environment, so their versions are those in pyproject.toml.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --fix
        language: unsupported
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: ruff format
        language: unsupported
        types: [python]
      - id: mypy
        name: mypy
        entry: mypy
        language: unsupported
        files: ^symml/
        pass_filenames: false
      - id: import-layers
        name: import layers
        entry: lint-imports
        language: unsupported
        files: ^symml/
        pass_filenames: false
