package profile

// RateCap is the rate that all of a run's requests must stay under, or 0. Only a trial of explore has one: a stated max_rate.
func (p *Profile) RateCap() float64 {
	explore := p.loaded().Explore
	if p.base == nil || explore == nil || explore.MaxRate == nil {
		return 0
	}
	return float64(*explore.MaxRate)
}
