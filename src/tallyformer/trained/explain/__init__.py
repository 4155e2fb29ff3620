"""What the parts of a trained model compute, and why it fails. `driver.py` lists the steps."""
