package account

import "time"

// A Point is the requests that ended in one step of a timeline.
type Point struct {
	Time         time.Time     `json:"time"`
	Requests     int64         `json:"requests"`
	Hits         int64         `json:"hits"`
	Failures     int64         `json:"failures"`
	CostSaved    float64       `json:"cost_saved"`
	RoutingSaved float64       `json:"routing_saved"`
	LatencySaved time.Duration `json:"latency_saved"`
	// MissFirstToken and HitFirstToken, in a step that spans a restart, are those of its larger part.
	MissFirstToken Times `json:"miss_first_token,omitzero"`
	HitFirstToken  Times `json:"hit_first_token,omitzero"`
}

// A timeline keeps its latest points in a ring. Steps are numbered from 1970.
type timeline struct {
	step   time.Duration
	points []Point

	open       int64     // the step being filled
	point      *Point    // its point
	firstToken [2]sketch // its hits and misses, by side
	unsaved    map[int]bool
}

func newTimelines() [3]timeline {
	of := func(step, span time.Duration) timeline {
		return timeline{step: step, points: make([]Point, span/step), unsaved: map[int]bool{}}
	}
	return [...]timeline{of(10*time.Second, 15*time.Minute), of(15*time.Minute, 24*time.Hour), of(2*time.Hour, 7*24*time.Hour)}
}

func (t *timeline) span() time.Duration { return t.step * time.Duration(len(t.points)) }

func (t *timeline) slot(step int64) int { return int(uint64(step) % uint64(len(t.points))) }

func (t *timeline) add(d *Decision, ended int64) {
	// Decisions arrive slightly out of order. Only a clock that was set back reopens an earlier step.
	if since := time.Duration(ended) - time.Duration(t.open)*t.step; t.point == nil || since >= t.step || since < -t.step {
		t.turn(ended / int64(t.step))
	}
	p := t.point
	p.CostSaved += d.CostSaved.USD
	p.RoutingSaved += d.RoutingSaved.USD
	p.LatencySaved = plus(p.LatencySaved, d.LatencySaved)
	if !d.counts() {
		return
	}
	p.Requests++
	count(&p.Hits, d.hit())
	count(&p.Failures, d.failed())
	if d.waited() && d.Outcome != Computed {
		t.firstToken[d.side()].add(int64(d.FirstToken))
	}
}

func (t *timeline) turn(step int64) {
	t.settle()
	t.open, t.point, t.firstToken = step, &t.points[t.slot(step)], [2]sketch{}
	if start := time.Unix(0, step*int64(t.step)); !t.point.Time.Equal(start) {
		*t.point = Point{Time: start}
	}
}

// settle brings the open point's percentiles up to date.
func (t *timeline) settle() {
	if t.point == nil {
		return
	}
	t.unsaved[t.slot(t.open)] = true
	for side, times := range [...]*Times{missSide: &t.point.MissFirstToken, hitSide: &t.point.HitFirstToken} {
		if s := &t.firstToken[side]; s.count > times.Count {
			*times = s.times()
		}
	}
}

// between returns a point for every step from one time to another, empty ones too.
func (t *timeline) between(from, to time.Time) (points []Point) {
	t.settle()
	last := to.UnixNano() / int64(t.step)
	for step := max(from.UnixNano()/int64(t.step), last-int64(len(t.points))+1); step <= last; step++ {
		p := t.points[t.slot(step)]
		if start := time.Unix(0, step*int64(t.step)); !p.Time.Equal(start) {
			p = Point{Time: start}
		}
		points = append(points, p)
	}
	return points
}
