package drift

import (
	"flag"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

var long = flag.Bool("long", false, "try many more series, and log the rates for each level of noise")

// nights makes up the figures of a steady system, as costs. The first is a latency with the given noise.
// Noise has heavy tails, and one night in twenty is bad for every timing at once.
func nights(r *rand.Rand, count int, noise float64) [][]float64 {
	heavy := func() float64 { // Student's t with 4 degrees of freedom, scaled to a standard deviation of 1
		return r.NormFloat64() / math.Sqrt(r.ExpFloat64()+r.ExpFloat64())
	}
	all := make([][]float64, 16)
	for range count {
		bad := 1.0
		if r.IntN(20) == 0 {
			bad = 1.5 + 3*r.Float64()
		}
		timing := func(level, noise float64) float64 { return level * bad * math.Exp(noise*heavy()) }
		rarely := func(chance, value float64) float64 {
			if r.Float64() < chance {
				return value
			}
			return 0
		}
		night := []float64{
			math.Exp(math.Round(100*math.Log(timing(0.02, noise))) / 100), // to 1%, as a histogram has it
			timing(0.002, 0.02), timing(0.005, 0.05), timing(0.05, 0.3), timing(0.4, 0.5),
			timing(100, 0.01), timing(300, 0.1), timing(120, 0.03), timing(400, 0.2),
			math.Round(5+2*math.Abs(heavy())) / 10_000, // the misses of a hit ratio near 100%
			0.1 * math.Exp(0.02*heavy()),
			rarely(0.1, r.ExpFloat64()/1000), rarely(0.3, 1+r.Float64()), // errors, and a race that is sometimes lost
			math.Round(3 + r.NormFloat64()), 0, 0,
		}
		for i, v := range night {
			all[i] = append(all[i], v)
		}
	}
	return all
}

func upTo(all [][]float64, night int) (cut [][]float64) {
	for _, values := range all {
		cut = append(cut, values[:night])
	}
	return cut
}

// everAlarms asks each night. The tests never take an alarm back, so a figure that is quiet at the end was quiet throughout.
func everAlarms(all [][]float64) bool {
	if !slices.ContainsFunc(all, func(values []float64) bool { return shifted(values, len(all)/2) }) {
		return false
	}
	for night := range all[0] {
		if slices.ContainsFunc(Analyse(upTo(all, night+1)), func(s Series) bool { return len(s.Shifts) > 0 }) {
			return true
		}
	}
	return false
}

func TestSweepSteadySeriesRaiseFewAlarms(t *testing.T) {
	t.Parallel()
	tries, length := 400, 60
	if *long {
		tries, length = 2000, 365
	}
	r, alarms := rand.New(rand.NewPCG(1, 1)), 0
	for range tries {
		if everAlarms(nights(r, length, 0.05)) {
			alarms++
		}
	}
	t.Logf("%d of %d series of %d nights raised an alarm", alarms, tries, length)
	if alarms*100 > tries {
		t.Error("that is over one in 100")
	}
}

func TestSweepADriftIsCaughtWithin20Nights(t *testing.T) {
	t.Parallel()
	tries, noises := 200, []float64{0.03, 0.05}
	if *long {
		tries, noises = 1000, []float64{0.01, 0.03, 0.05, 0.08, 0.1, 0.15}
	}
	for _, noise := range noises {
		for _, steady := range []int{0, 10, 100} {
			r, caught := rand.New(rand.NewPCG(2, uint64(steady))), 0
			for range tries {
				values := nights(r, steady+20, noise)[0]
				for i := range 20 {
					values[steady+i] *= math.Pow(1.02, float64(i+1))
				}
				s := analyse(values, 14)
				if len(s.Shifts) > 0 && s.Recent.Value > s.Early.Value {
					caught++
				}
			}
			t.Logf("noise %v, after %d steady nights: caught %d of %d", noise, steady, caught, tries)
			if promised := map[float64]int{0.03: 95, 0.05: 90}[noise]; caught*100 < tries*promised {
				t.Errorf("that is under %d in 100", promised)
			}
		}
	}
}

// shaped has a latency with 2% of normal noise around the level of each night.
func shaped(seed uint64, count int, level func(night int) float64) []float64 {
	r := rand.New(rand.NewPCG(3, seed))
	values := make([]float64, count)
	for i := range values {
		values[i] = level(i) * (1 + 0.02*r.NormFloat64())
	}
	return values
}

func TestShiftsAreFoundWhereTheyAre(t *testing.T) {
	steps := func(levels map[int]float64) func(int) float64 {
		return func(night int) float64 {
			for levels[night] == 0 {
				night--
			}
			return levels[night]
		}
	}
	for name, c := range map[string]struct {
		count int
		level func(int) float64
		want  []int
	}{
		"steady":          {60, steps(map[int]float64{0: 1}), nil},
		"four bad nights": {30, steps(map[int]float64{0: 1, 26: 9}), nil},
		"five bad nights": {30, steps(map[int]float64{0: 1, 25: 9}), []int{25}},
		"shortest":        {MinValues, steps(map[int]float64{0: 1, 6: 2}), []int{6}},
		"better":          {40, steps(map[int]float64{0: 1, 20: 0.7}), []int{20}},
		"twice":           {60, steps(map[int]float64{0: 1, 20: 1.5, 40: 3}), []int{20, 40}},
		"and back":        {90, steps(map[int]float64{0: 1, 40: 2, 50: 1}), []int{40, 50}},
	} {
		for seed := range uint64(20) {
			var got []int
			for _, shift := range analyse(shaped(seed, c.count, c.level), 14).Shifts {
				got = append(got, shift.First)
				if shift.Last != shift.First {
					t.Errorf("%s, seed %d: %+v is no step", name, seed, shift)
				}
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("%s, seed %d: shifts at %v, want %v", name, seed, got, c.want)
			}
		}
	}
}

func TestADriftAfterAnImprovementHasItsStartAndItsNoise(t *testing.T) {
	for seed := range uint64(20) {
		s := analyse(shaped(seed, 80, func(night int) float64 {
			if night < 30 {
				return 3
			}
			return math.Pow(1.02, max(0, float64(night-59)))
		}), 14)
		if len(s.Shifts) != 2 || s.Shifts[0].First != 30 || math.Abs(float64(s.Shifts[1].First-60)) > 3 || s.Shifts[1].Last < 75 {
			t.Errorf("seed %d: %+v", seed, s.Shifts)
		}
		if noise := s.Noise(1); noise < 0.012 || noise > 0.03 {
			t.Errorf("seed %d: the noise is %v", seed, noise)
		}
	}
}

func TestSeriesWithoutNoise(t *testing.T) {
	zeros := make([]float64, 10)
	found := Analyse([][]float64{{1}, zeros, slices.Concat(zeros, []float64{1, 1, 1, 1, 1})})
	if len(found[0].Shifts)+len(found[1].Shifts) > 0 || !slices.Equal(found[2].Shifts, []Shift{{10, 10, 0, 1}}) {
		t.Errorf("%+v", found)
	}
}
