"""One module a stage. Import the functions from fusionpipe itself."""
