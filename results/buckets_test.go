package results

import "testing"

func TestBucketsAreHdrHistograms(t *testing.T) {
	for bucket, floor := range bucketFloors {
		if got := bucketOf(floor); got != bucket {
			t.Fatalf("%dµs is in bucket %d, want %d", floor, got, bucket)
		}
		if bucket > 0 && bucketOf(floor-1) != bucket-1 {
			t.Fatalf("%dµs is in bucket %d, want %d", floor-1, bucketOf(floor-1), bucket-1)
		}
	}
	if last := bucketOf(maxDuration.Microseconds()); last != len(bucketFloors)-1 {
		t.Errorf("the longest duration is in bucket %d of %d", last, len(bucketFloors))
	}
}
