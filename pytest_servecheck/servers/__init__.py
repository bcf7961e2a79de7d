"""WHAT a server is: its layout, command line, features and known defects."""
