"""What `retrainer doctor` checks and tries on Azure."""
