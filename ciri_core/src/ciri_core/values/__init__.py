"""What plugins and the kernel exchange. All of it is frozen."""
