package core

import "time"

// Asker is the caller of nextid.
type Asker struct {
	Caller string
	Client Client
	// Conn identifies the connection across replicas.
	Conn string
	// IDs is what the operator allows this caller.
	IDs Range
	// Asked is the store's time just before Proxmox was asked.
	Asked time.Time
}

// Verdict answers a check of one ID.
type Verdict int

// The verdicts.
const (
	Free Verdict = iota
	Taken
	// Substitute means: answer with another ID, freshly reserved.
	Substitute
	// AwaitRival means: wait for RivalWait or a claim, then check again.
	AwaitRival
	// OverLimit means that the caller has too many reservations.
	OverLimit
)

// Check decides nextid?vmid=N for an ID that Proxmox calls free. One caller is
// often many processes, so its own reservation proves little.
func (tx *Tx) Check(vmid int, a Asker, waited bool) Verdict {
	tx.noteCheck(vmid, a)
	h := tx.Hold(vmid)
	switch {
	case tx.Claim(vmid) != nil || tx.createdSince(vmid, a.Asked) != nil:
		return tx.taken(vmid, a, "claimed by a job")
	case h.Reserved() && h.Caller != a.Caller:
		return tx.taken(vmid, a, "reserved for another caller")
	case a.Client.Person:
		return Free
	case h.Withheld():
		return tx.taken(vmid, a, "withheld")
	case a.Client.UsesReply && !a.IDs.allows(vmid):
		return Substitute
	case a.IDs.excludes(vmid):
		return tx.taken(vmid, a, "excluded from the caller's range")
	case !h.Reserved():
		return tx.reserve(Hold{VMID: vmid, Caller: a.Caller}, tx.Policy.CheckFor)
	case h.Conn != "" && h.Conn == a.Conn:
		return tx.renew(h)
	case a.Client.UsesReply:
		return Substitute
	case !waited:
		return AwaitRival
	default:
		return tx.renew(h)
	}
}

// renew makes an old reservation as strong as the "free" that its caller now hears.
func (tx *Tx) renew(h *Hold) Verdict {
	left := tx.state.holds[h.VMID].Expires.Sub(tx.Now)
	tx.hold(Hold{VMID: h.VMID, Kind: Reserved, Caller: h.Caller}, max(left, tx.Policy.CheckFor))
	return Free
}

// SawGuest notes a check of an ID that Proxmox says is in use.
func (tx *Tx) SawGuest(vmid int, a Asker) {
	tx.markUsed(vmid)
	tx.noteCheck(vmid, a)
}

// noteCheck looks out for the first half of an owner's letting go. A scan of a
// range begins the same way, but then checks another ID.
func (tx *Tx) noteCheck(vmid int, a Asker) {
	if last := tx.state.checked[a.Conn]; last != nil && last.Hold.VMID != vmid {
		passed := *last.Hold
		passed.Asked, passed.Conn = time.Time{}, ""
		tx.amend(passed)
	}
	if h := tx.Hold(vmid); h.Withheld() && h.Caller == a.Caller && !a.Client.Person {
		asked := *h
		asked.Asked, asked.Conn = tx.Now, a.Conn
		tx.amend(asked)
	}
}

func (tx *Tx) taken(vmid int, a Asker, why string) Verdict {
	tx.report(IDRefused, a.Caller, vmid, why)
	return Taken
}

func (tx *Tx) reserve(h Hold, d time.Duration) Verdict {
	if tx.state.reserved[h.Caller] >= tx.Policy.Reservations {
		return OverLimit
	}
	h.Kind = Reserved
	tx.hold(h, d)
	tx.report(IDReserved, h.Caller, h.VMID, "for "+d.String())
	return Free
}
