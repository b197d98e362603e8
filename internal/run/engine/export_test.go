package engine

const LeadIn = leadIn
