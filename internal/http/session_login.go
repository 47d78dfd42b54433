package httpapi

import (
	"context"
	"net/http"
	"time"

	"github.com/shardkeel/shardkeel/internal/http/socket"
	"github.com/shardkeel/shardkeel/internal/wire/call"
)

const (
	// authTime is how long a socket stays open without a valid token.
	authTime = 10 * time.Second
	// A JWT is judged again so often, since its issuer may withdraw a key. Each call has it judged too.
	reviewEvery = time.Minute
)

var errNoAuth = unauthenticated(`this gateway needs an API key's secret or a JWT; give your client a token, or send {"id":1,"op":"auth","token":"…"} first`)

// A login is a token, and who it stood for when it was last judged. It is not changed.
type login struct {
	token string
	principal
}

// verify judges a token as a request's header is judged. A gateway without credentials ignores it.
func (s *session) verify(ctx context.Context, token string) (_ *login, err *call.Error) {
	o := s.all.opts
	if !o.authenticates() {
		return anonymous, nil
	} else if token == "" {
		return nil, errNoToken
	}
	l := &login{token: token}
	if l.caller, err = o.identify(ctx, token); err == nil {
		err = l.markSubject(ctx, o)
	}
	return l, err
}

var anonymous = &login{}

// takePlace counts the socket among the gateway's, in the name of its first caller.
func (s *session) takePlace(l *login) *call.Error {
	if err := s.limits.allow(&l.principal, s.address); err != nil {
		return err
	}
	s.place, s.placed = s.all.places.Take(1, func() call.Party { return call.Party{Caller: l.nameOr(s.address)} })
	if !s.placed {
		return call.Errorf(call.CodeBusy,
			"this gateway has its limit of %d sockets open; use another gateway, or raise SHARDKEEL_MAX_SOCKETS and the limit on open files", s.all.places.Limit)
	}
	return nil
}

func (s *session) begin(first *login) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refusal = errNoAuth
	s.admit(first)
}

func (s *session) authenticate(m *socket.Message) *call.Error {
	l, err := s.verify(s.conn.Life(), m.Token)
	if err == nil && s.placed {
		err = s.limits.allow(&l.principal, s.address) // the entities that it watches may be asked again
	} else if err == nil {
		if err := s.takePlace(l); err != nil {
			s.refuse(m, err)
			s.conn.Finish(socket.Full)
			return nil
		}
		s.all.strangers.leave(&s.stranger)
		markStranger(s.conn.Raw(), false)
	}
	s.mu.Lock()
	if err == nil {
		s.conn.Post(socket.Admitted(m.ID, l.caller.Expires), false)
		s.admit(l)
	} else if err.Status == http.StatusUnauthorized { // one that cannot be judged now says nothing against the token before
		s.expel(err)
	}
	s.mu.Unlock()
	if err == nil && !l.caller.Issued {
		s.review() // if the keys have just changed, the review for that may have judged the token before
	}
	return err
}

// review judges the token again, after a change of the keys or at the alarm.
func (s *session) review() {
	defer s.contain()
	s.mu.Lock()
	was := s.login
	s.mu.Unlock()
	if was == nil {
		return
	}
	ctx := s.conn.Life()
	if expires := was.caller.Expires; !expires.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, expires) // a slow issuer must not prolong it
		defer cancel()
	}
	now, err := s.verify(ctx, was.token)
	if expires := was.caller.Expires; !expires.IsZero() && !time.Now().Before(expires) {
		err = unauthenticated("the JWT has expired; send auth with a new one")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.login == nil || s.login.token != was.token:
	case s.login != was:
		go s.review() // another review has come between, and either may have seen the older keys
	case err == nil:
		s.admit(now)
	case err.Status == http.StatusUnauthorized:
		s.expel(err)
	default:
		s.admit(was)
	}
}

// judge returns who a job's token stands for now. A call runs under the token that it was sent with,
// whatever has come since, for even one subject's tokens can name different tenants. A watch follows each renewal.
func (s *session) judge(j *job) (*principal, *call.Error) {
	if j.login == anonymous && !s.all.opts.authenticates() {
		return &anonymous.principal, nil
	}
	s.mu.Lock()
	l, refusal := s.login, s.refusal
	s.mu.Unlock()
	if l == nil {
		return nil, refusal
	} else if j.watch == nil {
		l = j.login
	}
	l, err := s.verify(s.conn.Life(), l.token)
	if err != nil {
		return nil, err
	}
	return &l.principal, nil
}

// The methods below are called under the lock.

// admit puts a login in force, and has it judge the watches.
func (s *session) admit(l *login) {
	s.login = l
	s.stopAlarm()
	switch {
	case s.conn.Life().Err() != nil:
	case l == nil:
		s.alarm = time.AfterFunc(authTime, s.closeIfStranger)
	case l.caller.Issued:
		s.alarm = time.AfterFunc(min(time.Until(l.caller.Expires), reviewEvery), s.review)
	}
	for _, w := range s.watches {
		s.rejudge(w)
	}
}

func (s *session) stopAlarm() {
	if s.alarm != nil {
		s.alarm.Stop()
	}
}

// expel ends all that the token has allowed. A further refusal gives the socket no more time.
func (s *session) expel(why *call.Error) {
	s.refusal = why
	if s.login != nil {
		s.admit(nil)
	}
}

func (s *session) closeIfStranger() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.login == nil {
		s.conn.Close(socket.Unauthenticated)
	}
}
