"""Running a user's Python, and telling when it or anything that it reads has changed."""
