"""What a work folder holds, and what can go."""
