"""Makes a table of pictures, whose cells name them by their content. Runs on Python 3.11."""
