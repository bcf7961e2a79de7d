"""What servers share that are Python packages and run models written in Python."""
