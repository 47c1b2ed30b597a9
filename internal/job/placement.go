package job

import (
	"fmt"
	"maps"
	"slices"
)

// unowned stands in Plan.Owners for a shard that the app's assignment leaves out.
const unowned = -1

// A Placement says how far a plan with the strategy App follows the app.
type Placement struct {
	Question string `json:"question"`          // the digest of the instances and the shard count
	Pending  bool   `json:"pending,omitempty"` // the app has yet to answer, and shards whose owner has left have none
	Error    string `json:"error,omitempty"`   // why Sticky has dealt instead
}

// A Question asks the app to deal the shards.
type Question struct {
	JobName   string     `json:"jobName"`
	Count     int        `json:"shardingTotalCount"`
	Instances []Instance `json:"instances"`
}

// An Instance is a member that can take shards, with those that it has now.
type Instance struct {
	ID     string `json:"id"`
	Name   string `json:"name"`
	Label  string `json:"label"`
	Shards []int  `json:"shards"`
}

// An Assignment is the app's answer to a Question, or why there is none.
type Assignment struct {
	Question string
	Shards   map[string][]int // by the id of an instance
	Error    string
}

// Question is what the leader asks the app about p.
func (p *Plan) Question(name string, roster Roster) *Question {
	q := &Question{JobName: name, Count: p.Count()}
	for _, id := range slices.Backward(p.Members) {
		instance := Instance{ID: id, Name: NameOf(id), Shards: slices.AppendSeq([]int{}, p.Owned(id).All())}
		if m := roster.Find(id); m != nil {
			instance.Label = m.Label
		}
		q.Instances = append(q.Instances, instance)
	}
	return q
}

// Unassigned lists the shards that the app's assignment gives to nobody.
func (p *Plan) Unassigned() (items []int) {
	for item, owner := range p.Owners {
		if owner == unowned && !p.Placement.Pending {
			items = append(items, item)
		}
	}
	return items
}

// place deals p's shards to its Members as the app says.
func (p *Plan) place(w *Wanted, before *Plan) {
	question := digest([]any{p.Members, p.Count()})
	p.Placement = before.Placement
	if p.Placement.Question != question {
		p.Placement = Placement{Question: question, Pending: true}
	}
	if a := w.Assignment; a != nil && a.Question == question && (p.Placement.Pending || p.Placement.Error != "") {
		p.Placement.Pending = false
		if p.Owners, p.Placement.Error = a.owners(p.Members, p.Count()); p.Placement.Error == "" {
			return
		}
	}
	if p.Placement.Error != "" {
		p.Owners = sticky(w.Name, p.Count(), p.Members, before.Owner)
		return
	}
	p.Owners = make([]int, p.Count())
	for item := range p.Owners {
		p.Owners[item] = slices.Index(p.Members, before.Owner(item))
	}
}

func (a *Assignment) owners(members []string, count int) (owners []int, problem string) {
	owners = slices.Repeat([]int{unowned}, count)
	for _, id := range slices.Sorted(maps.Keys(a.Shards)) {
		member := slices.Index(members, id)
		if member < 0 {
			return nil, fmt.Sprintf("it names %.100q, which is not the id of one of the instances", id)
		}
		for _, item := range a.Shards[id] {
			switch {
			case item < 0 || item >= count:
				return nil, fmt.Sprintf("it names shard %d, and the job has shards %s", item, Every(count))
			case owners[item] != unowned:
				return nil, fmt.Sprintf("it names shard %d twice", item)
			}
			owners[item] = member
		}
	}
	return owners, a.Error
}
