package job_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/internal/job/jobtest"
)

func TestSignalsLeaveRoomInACallForTheInputOfItsTrigger(t *testing.T) {
	const signals = 5
	text := func(bytes int) json.RawMessage { return job.Marshal(strings.Repeat("x", bytes-2)) }
	s := jobtest.New(t)
	s.Ask(1, job.Trigger{Source: job.FromManual, Input: true})
	s.Inputs = map[job.Time]json.RawMessage{s.Control.LastManual: text(job.MaxInput)}
	s.At(2)
	for i := range signals {
		m, err := s.Signal(s.Item, &s.Rec, job.Signal{Name: "paid", Input: text(job.MaxSignalInput)}, fmt.Sprint(i))
		if err != nil {
			t.Fatal(err)
		}
		s.Store(m)
	}
	for given := 0; given < signals; {
		s.Answer(2, job.Answer{Kind: job.Continue, Await: job.AwaitSignal})
		m := s.At(2)
		if !m.Ready {
			t.Fatalf("after %d signals, the run waits for %s", given, m.Wait)
		}
		call := m.Call()
		size := len(call.Input)
		for _, signal := range call.Given.Signals {
			size += signal.Size
		}
		if size > job.MaxCall {
			t.Fatalf("the input and %d signals take %d bytes of a call", len(call.Given.Signals), size)
		}
		given += len(call.Given.Signals)
	}
}
