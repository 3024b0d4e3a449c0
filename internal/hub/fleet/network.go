package fleet

import (
	"bufio"
	"context"
	"encoding/json"

	"sandboxd/internal/audit"
	"sandboxd/internal/localapi"
	"sandboxd/internal/serving"
)

// Connections reads the machine's connection log. The hub keeps none of it.
func (m Machine) Connections(ctx context.Context, q audit.Query) (audit.Page, error) {
	page, err := ask(ctx, m, serving.Log, localapi.QueryLog.Do, q)
	if len(page.Records) > q.Records || len(page.Top) > q.Top || err == nil && len(page.Buckets) != min(q.Buckets, audit.MaxBuckets) {
		return audit.Page{}, localapi.Errorf(localapi.Failed, "the machine's answer does not fit the query").WithHint("run the same release of sandboxd on both")
	}
	return page, err
}

// Follow calls each, oldest first, with the records that come after a page's
// Newest, until ctx ends, each fails or the machine stops serving them.
func (m Machine) Follow(ctx context.Context, q audit.Query, after audit.Cursor, each func(audit.Record) error) error {
	conn, hangUp, err := tunnel(ctx, m, serving.Log, localapi.FollowLog, localapi.Follow{Query: q, After: after})
	if err != nil {
		return err
	}
	defer hangUp()
	for lines := bufio.NewScanner(conn); lines.Scan(); {
		var r audit.Record
		if json.Unmarshal(lines.Bytes(), &r) != nil {
			break
		}
		if err := each(r); err != nil {
			return err
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return localapi.Errorf(localapi.Unavailable, "the machine has stopped sending its connections").WithHint("try again")
}

// Answer approves or rejects a question of the machine's report.
func (m Machine) Answer(ctx context.Context, a localapi.Answer) error {
	_, err := ask(ctx, m, serving.Questions, localapi.AnswerQuestion.Do, a)
	return err
}
