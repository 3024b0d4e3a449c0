package fleet

import (
	"context"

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

// Answer approves or rejects a question of the machine's report.
func (m Machine) Answer(ctx context.Context, a localapi.Answer) error {
	_, err := ask(ctx, m, serving.Questions, localapi.AnswerQuestion.Do, a)
	return err
}
