"""What plugins and front ends are given. These modules put the lower layers together, and may refer to each other."""
