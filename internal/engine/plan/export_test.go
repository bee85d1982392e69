package plan

import "time"

// Judge gives the outcome of a call that returned err.
func (a *Attempt) Judge(err error, now time.Time) Outcome {
	a.ended = Ended{Err: err, Describe: error.Error}
	return a.judge(now)
}
