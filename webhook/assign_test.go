package webhook_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/shardcar/shardcar/internal/job"
	"github.com/shardcar/shardcar/webhook"
)

func TestAssignLogsInWithThePasswordOfTheAppsURL(t *testing.T) {
	t.Parallel()
	app := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "shop" || password != "m@rker" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		replying(http.StatusOK, `{"assignments": {"a": [0, 1]}}`)(w, r)
	})
	target := &job.Target{AssignURL: strings.Replace(app.URL, "//", "//shop:m%40rker@", 1)}
	shards, err := newClient(t, webhook.Options{}).Assign(t.Context(), target, &job.Question{})
	if err != nil || !slices.Equal(shards["a"], []int{0, 1}) {
		t.Errorf("got %v, %v", shards, err)
	}
}

func TestAssignFollowsNoRedirect(t *testing.T) {
	t.Parallel()
	handler, requests := recording(http.RedirectHandler("/elsewhere", http.StatusTemporaryRedirect).ServeHTTP)
	_, err := newClient(t, webhook.Options{}).Assign(t.Context(), &job.Target{AssignURL: serve(t, handler).URL}, &job.Question{})
	if err == nil || !strings.Contains(err.Error(), "HTTP 307") || len(requests) != 1 {
		t.Errorf("got %v after %d requests", err, len(requests))
	}
}
