"""What the scripts about unattended and distributed runs share."""
