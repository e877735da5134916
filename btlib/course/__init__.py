"""What makes the library a course: profiles, the notebooks' helper, and the runner."""
