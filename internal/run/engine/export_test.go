package engine

// These let the oracle stand between a simulation and its shop.
var SimulatedWorld = Simulated

const LeadIn = leadIn
