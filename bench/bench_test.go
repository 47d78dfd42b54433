package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestAFailedRequestFailsTheRun(t *testing.T) {
	for out, wantOK := range map[string]bool{
		`Running 1s test` + "\n" + `RESULT {"requests":9,"duration_us":1000000}`: true,
		`RESULT {"requests":9,"duration_us":1000000,"bad_statuses":1}`:           false,
		`RESULT {"requests":9,"duration_us":1000000,"socket_errors":1}`:          false,
		`RESULT {"requests":0,"duration_us":1000000}`:                            false,
		`unable to connect`: false,
	} {
		if _, err := parseSample([]byte(out)); (err == nil) != wantOK {
			t.Errorf("%s: got the error %v", out, err)
		}
	}
}

func TestAuditNoticesLostAndRepeatedAdds(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprint(w, `{"value":2}`)
	}))
	defer server.Close()
	for acknowledged, wantOK := range map[int64]bool{101: false, 100: true, 96: true, 95: false} {
		counters := target{url: server.URL, ids: 50, acknowledged: acknowledged, abandoned: 4}
		if err := counters.audit(t.Context()); (err == nil) != wantOK {
			t.Errorf("a sum of 100 for %d adds: got the error %v", acknowledged, err)
		}
	}
}

func TestMedian(t *testing.T) {
	if odd, even := median([]float64{9, 1, 2}), median([]float64{9, 1, 4, 2}); odd != 2 || even != 3 {
		t.Errorf("got %v and %v, want 2 and 3", odd, even)
	}
}

func TestEveryAnswerOnASocketIsChecked(t *testing.T) {
	const first = `{"id":0,"result":{"value":1},"version":"v"}`
	for frame, wantOK := range map[string]bool{
		first: true,
		`[` + first + `,{"result":{"value":7},"id":1}]`:     true,
		`[` + first + `,` + first + `]`:                     false,
		`[` + first + `,{"id":1,"problem":{"status":429}}]`: false,
		`{"id":2,"result":{"value":1}}`:                     false,
		`{"id":null,"problem":{"status":400}}`:              false,
		`[]`:                                                false,
	} {
		calls := adds{ids: 1}
		calls.next(2)
		if err := calls.answered([]byte(frame)); (err == nil) != wantOK {
			t.Errorf("%s: got the error %v", frame, err)
		}
	}
}
