package record

import (
	"fmt"
	"strconv"
)

// Format is the version of the stored format that this code reads and writes.
const Format = 2

// FormatError says that Redis holds a stored format that this code cannot read.
type FormatError struct{ Found string }

func (e *FormatError) Error() string {
	return fmt.Sprintf("the data in Redis has stored format %s, but this program knows only format %d; run a newer version of Shardkeel",
		e.Found, Format)
}

// UpgradeError says that the data is of format 1, or is being converted from it.
// Nothing may use it until a worker has ended that.
type UpgradeError struct {
	// Progress is empty until the conversion has begun.
	Progress string
}

func (e *UpgradeError) Error() string {
	if e.Progress != "" {
		return fmt.Sprintf("the data in Redis is being converted to stored format %d, with %s shards done; a worker of this version must be running", Format, e.Progress)
	}
	return fmt.Sprintf("the data in Redis has stored format 1, and this program needs format %d; stop the workers of release 1, and a worker of this version converts it", Format)
}

// checkFormat judges the view's field, which a new cluster lacks.
func checkFormat(stored string) error {
	switch stored {
	case "", strconv.Itoa(Format):
		return nil
	case "1":
		return new(UpgradeError)
	}
	return &FormatError{Found: stored}
}
