"""What every layer needs: jobs, the work folder, settings and safe output."""
