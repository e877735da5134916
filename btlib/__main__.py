from btlib.course.cli import main

raise SystemExit(main())
