package record

import (
	"slices"
	"time"
)

// Pause says that a space's timers, sends and runs wait.
type Pause struct {
	// By is the operator's name, if that is known.
	By string `json:"by,omitempty"`
	// Since is in Unix milliseconds.
	Since int64 `json:"since"`
}

// PauseField is the view's field for a space's Pause.
func PauseField(prefix string) string { return sectionPause + "/" + prefix }

// NewPause returns that field's value.
func NewPause(by string, now time.Time) string { return encode(Pause{by, now.UnixMilli()}) }

// SetPaused pauses a space or resumes it, unless it is so already. The change holds only while the space is as in v.
func (c *ViewChange) SetPaused(v *View, s *Space, paused bool, by string, now time.Time) {
	if _, is := v.Pauses[s.Prefix]; is == paused {
		return
	}
	c.Expect(sectionSpace+"/"+s.Prefix, s.stored)
	// A late copy must not undo what an operator has done since.
	c.Expect(FieldHead, v.Head)
	if paused {
		c.Set(PauseField(s.Prefix), NewPause(by, now))
	} else {
		c.Set(PauseField(s.Prefix), "")
	}
}

// PausedTypes returns the names of the types whose spaces are paused, in order.
func (v *View) PausedTypes() (names []string) {
	if len(v.Pauses) == 0 {
		return nil
	}
	for name, t := range v.Types {
		if _, paused := v.Pauses[t.Prefix]; paused {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
