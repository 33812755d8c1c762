"""Holds the account's rules, and the two engines that fill its orders."""
