from fusionpipe.cli import program

raise SystemExit(program())
