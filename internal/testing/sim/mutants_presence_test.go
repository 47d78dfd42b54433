package sim

// presenceMutants are the bugs in presence.
var presenceMutants = []mutant{
	{"a dead gateway's lease never lapses", []Guarantee{TruePresence}, []edit{
		{"entity/roster/roster.go", "now.Add(presence.Lease), a.Number", "now.Add(1000*presence.Lease), a.Number"},
	}},
	{"a new owner is not told who is present", []Guarantee{TruePresence}, []edit{
		{"entity/roster/roster.go", "if a.Base > 0 && (l == nil || l.number < a.Base) {", "if false {"},
	}},
	{"those whom a new owner lacks stay listed", []Guarantee{TruePresence}, []edit{
		{"http/watch/lease.go", "doubted[m.Key] = now.Add(doubtTime)", "_ = m"},
	}},
	{"a change of presence during a call is forgotten", []Guarantee{TruePresence}, []edit{
		{"http/watch/lease.go", "return first <= a.Number })", "return first > 0 })"},
	}},
}
