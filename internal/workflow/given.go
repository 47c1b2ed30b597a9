package workflow

import (
	"context"
	"errors"
	"strconv"

	"github.com/shardcar/shardcar/coord"
	"github.com/shardcar/shardcar/internal/job"
)

// A cursor into a step's results is the count of ends before a row, times
// cursorsPerRow, plus the place in that row.
const cursorsPerRow = 1024

// maxNextSuffix bounds what children.next adds to a call, beyond the callback URL.
const maxNextSuffix = len(`,"next":"/children?from=1234567890"`)

// ErrBadCursor refuses a place in the results that no page has named.
var ErrBadCursor = errors.New("from is not one that a page of results gave")

// Fill gives a call the children or the signals that its step has waited for.
// size gives the bytes of a call's body.
func Fill(ctx context.Context, family coord.Family, call *job.Call, size func(*job.Call) int) (err error) {
	given := call.Given
	if given.Await == job.AwaitChildren {
		call.Children = new(given.Counts())
		room := job.MaxCall - size(call) - len(call.CallbackURL) - maxNextSuffix
		return fillResults(ctx, family, given, call.Children, given.From.Total()*cursorsPerRow, room, call.CallbackURL)
	}
	call.Signals = make([]job.Signal, len(given.Signals))
	for i := range given.Signals {
		call.Signals[i] = given.Signals[i].Signal
		if given.Signals[i].Row != "" {
			if call.Signals[i].Input, err = family.SignalInput(ctx, &given.Signals[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// Page is the results of a step from a cursor on.
func Page(ctx context.Context, family coord.Family, given *job.Given, from int, callbackURL string) (job.Children, error) {
	page := given.Counts()
	if from/cursorsPerRow < given.From.Total() || from/cursorsPerRow >= given.To.Total() {
		return page, ErrBadCursor
	}
	err := fillResults(ctx, family, given, &page, from, job.MaxCall-len(job.Marshal(page))-len(callbackURL)-maxNextSuffix, callbackURL)
	if errors.Is(err, coord.ErrConflict) {
		err = ErrBadCursor
	}
	return page, err
}

func fillResults(ctx context.Context, family coord.Family, given *job.Given, page *job.Children, from, room int, callbackURL string) error {
	for before, i := from/cursorsPerRow, from%cursorsPerRow; before < given.To.Total(); i = 0 {
		results, err := family.Results(ctx, before)
		if err != nil {
			return err
		}
		for ; i < len(results); i++ {
			if room -= len(job.Marshal(&results[i])) + 1; room < 0 {
				page.Next = callbackURL + "/children?from=" + strconv.Itoa(before*cursorsPerRow+i)
				return nil
			}
			page.Results = append(page.Results, results[i])
		}
		before += len(results)
	}
	return nil
}
