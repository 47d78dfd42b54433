package httpapi

import (
	"strings"
	"unicode/utf8"

	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	maxTags = 32
	// No version comes near this length, so a longer tag is not sent to the worker.
	maxTagBytes = 128
	// noVersion stands in for a tag that cannot match. To drop the tag instead
	// could empty the list, and an empty list sets no condition at all. No
	// version holds a quote, since it is sent between two.
	noVersion = `"`
)

// comparison says whether a weak tag can match (RFC 9110, section 8.8.3.2).
type comparison bool

const (
	strongComparison comparison = false
	weakComparison   comparison = true
)

// parseCondition reads all lines of If-Match or If-None-Match.
func parseCondition(header string, lines []string, how comparison) (call.Condition, *call.Error) {
	if len(lines) == 0 {
		return nil, nil
	}
	rest := strings.Join(lines, ",")
	if strings.Trim(rest, " \t") == "*" {
		return call.Condition{call.AnyVersion}, nil
	}

	var versions call.Condition
	for {
		rest = strings.TrimLeft(rest, ", \t") // A list may have empty members.
		if rest == "" {
			break
		}
		if len(versions) == maxTags {
			return nil, call.Errorf(call.CodeInvalidRequest, "%s lists too many tags; send at most %d", header, maxTags)
		}
		tag, weak, after, ok := cutTag(rest)
		if !ok {
			return nil, call.Errorf(call.CodeInvalidRequest,
				"%s is malformed; send an ETag as it came, double quotes included, or several with commas between, or * alone", header)
		}
		if weak && how == strongComparison || !couldBeVersion(tag) {
			tag = noVersion
		}
		versions, rest = append(versions, tag), after
	}
	if len(versions) == 0 {
		// Most likely a script's unset variable, which must not lift the condition.
		return nil, call.Errorf(call.CodeInvalidRequest, "%s is empty; send an ETag or *, or leave the header out", header)
	}
	return versions, nil
}

// cutTag takes one entity tag off the front of a list. A tag can hold commas,
// so the list cannot simply be split.
func cutTag(list string) (tag string, weak bool, rest string, ok bool) {
	rest, weak = strings.CutPrefix(list, "W/")
	rest, opened := strings.CutPrefix(rest, `"`)
	tag, rest, closed := strings.Cut(rest, `"`)
	rest = strings.TrimLeft(rest, " \t")
	ok = opened && closed && (rest == "" || rest[0] == ',') &&
		!strings.ContainsFunc(tag, func(r rune) bool { return r <= ' ' || r == 0x7f })
	return tag, weak, rest, ok
}

// couldBeVersion rules out a quoted star, which is no wildcard, and tags that
// the link should not have to carry.
func couldBeVersion(tag string) bool {
	return tag != "" && tag != call.AnyVersion && len(tag) <= maxTagBytes && utf8.ValidString(tag)
}
