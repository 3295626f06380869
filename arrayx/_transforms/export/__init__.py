"""Programs that run without their Python source, and their files."""
