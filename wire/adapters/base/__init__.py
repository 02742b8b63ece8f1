"""What every adapter is made of, and the parts that adapters share."""
