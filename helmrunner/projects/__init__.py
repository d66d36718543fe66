"""Reading ReleaseProjects, and checking releases and their sources against them."""
