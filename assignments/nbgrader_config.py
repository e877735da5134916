c = get_config()  # noqa: F821
c.CourseDirectory.course_id = "btlib"
c.ExecutePreprocessor.timeout = 300  # seconds for one cell
c.ClearSolutions.code_stub = {"python": "# Your code here\nraise NotImplementedError"}
c.ClearSolutions.text_stub = "Your answer here."
