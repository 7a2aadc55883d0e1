"""How often the gate is wrong, in simulations and on real histories."""
