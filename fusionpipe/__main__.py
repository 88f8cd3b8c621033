from fusionpipe.cli import main

raise SystemExit(main())
