// Command diary is a user's worker. The tests build it with release 1 and with this version.
//
// With DIARY_INBOX it hosts the inbox too, and with DIARY_STRICT it refuses the line "risky".
package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	sk "github.com/shardkeel/shardkeel"
)

var (
	diary = sk.Entity[string, []string]("diary", sk.Domain("lines"))
	write = sk.Command[string, int](diary, "write", sk.Public)
	noted = sk.Command[sk.Reply[string, int], sk.None](diary, "noted")
	inbox = sk.Entity[string, []string]("inbox", sk.Domain("lines"))
	post  = sk.Command[string, int](inbox, "post", sk.Public)
)

const (
	soon   = 4 * time.Second
	farOff = 1000 * time.Hour
	// many is more than one sender's part of the outbox's window, and than a page of timers.
	many = 300
)

func appendLine(_ *sk.Turn, lines *[]string, line string) (int, error) {
	*lines = append(*lines, line)
	return len(*lines), nil
}

func viewLines(_ *sk.Turn, lines *[]string) ([]string, error) { return *lines, nil }

func writeLine(t *sk.Turn, lines *[]string, line string) (int, error) {
	switch verb, rest, _ := strings.Cut(line, " "); verb {
	case "risky":
		if os.Getenv("DIARY_STRICT") != "" {
			return 0, sk.Reject(http.StatusConflict, "refused", "not this line")
		}
	case "tell":
		write.Send(t, "bob", rest)
	case "mail":
		for i := range many {
			post.Send(t, "box", fmt.Sprint(rest, i))
		}
	case "ask":
		post.Request(t, "desk", rest, noted)
	case "delay":
		write.Send(t, "carol", "never", sk.Delay(farOff))
		write.Send(t, "carol", "second", sk.Delay(soon+time.Millisecond))
		write.Send(t, "carol", "first", sk.Delay(soon))
	case "plan":
		for i := range many {
			write.SetTimer(t, fmt.Sprint("someday", i), sk.After(farOff), "never")
			write.SetTimer(t, fmt.Sprint("alarm", i), sk.After(soon+time.Duration(i/10)*time.Millisecond), fmt.Sprint("rang", i))
		}
	}
	return appendLine(t, lines, line)
}

func main() {
	app := sk.NewApp()
	write.Handle(app, writeLine)
	noted.Handle(app, func(t *sk.Turn, lines *[]string, r sk.Reply[string, int]) (sk.None, error) {
		_, err := appendLine(t, lines, fmt.Sprint(r.Request, " is ", r.Result))
		return sk.None{}, err
	})
	sk.View[[]string](diary).Handle(app, viewLines)
	if os.Getenv("DIARY_INBOX") != "" {
		post.Handle(app, appendLine)
		sk.View[[]string](inbox).Handle(app, viewLines)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	err := app.Run(ctx)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}
