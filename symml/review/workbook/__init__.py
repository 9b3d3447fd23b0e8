"""The reviewer's workbook: its editable cells, and reading them back into a model."""
