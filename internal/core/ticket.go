package core

// Reseal gives an unfinished job the same request with another credential of its caller.
// It does nothing if the job's credential is no longer the one with the digest was.
func (tx *Tx) Reseal(id, was, login string, sealed []byte) {
	if j := tx.Job(id); j != nil && !j.Finished() && j.Login == was {
		renewed := *j
		renewed.Login, renewed.Sealed = login, sealed
		tx.save(renewed)
	}
}

// OnOtherLogins returns a caller's unfinished jobs whose credential is not the one with this digest.
func (v View) OnOtherLogins(caller, login string) (jobs []*Job) {
	if v.state.callerUse[caller].jobs == 0 {
		return nil
	}
	for j := range v.Jobs() {
		if j.Caller == caller && !j.Finished() && j.Login != login {
			jobs = append(jobs, j)
		}
	}
	return jobs
}
