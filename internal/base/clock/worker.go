package clock

// Worker runs one task again and again. On the real clock it keeps its goroutine,
// because growing a new one's stack costs a tenth of an HTTP request.
type Worker struct {
	clock Clock
	task  func()
	// starts is nil in virtual time, which pools its tasks anyway.
	starts chan struct{}
}

// NewWorker returns an idle worker on c.
func NewWorker(c Clock, task func()) *Worker {
	w := &Worker{clock: c, task: task}
	if isReal(c) {
		w.starts = make(chan struct{}, 1)
		go func() {
			for range w.starts {
				task()
			}
		}()
	}
	return w
}

// Start runs the task beside the caller. The previous run must have nothing left to do but return.
func (w *Worker) Start() {
	if w.starts == nil {
		w.clock.Go(w.task)
		return
	}
	w.starts <- struct{}{}
}

// Close ends an idle worker.
func (w *Worker) Close() {
	if w.starts != nil {
		close(w.starts)
	}
}
