package main

import (
	"context"
	"errors"
	"fmt"

	sk "github.com/shardkeel/shardkeel"
)

// feedEvents passes one partition's events through the stages. It asks and
// never tells, because only an answer shows that a stage has done its part.
func feedEvents(ctx context.Context, c *sk.Cluster, db store, partition int) error {
	toValidate, err1 := validators.Router(ctx, c)
	toNormalize, err2 := normalizers.Router(ctx, c)
	toPersist, err3 := persisters.Router(ctx, c, persistByKey)
	toIndex, err4 := indexers.Router(ctx, c)
	toTarget, err5 := targets.Router(ctx, c, dispatchByKey)
	// An error stops the worker, which closes the routers that were made.
	if err := errors.Join(err1, err2, err3, err4, err5); err != nil {
		return fmt.Errorf("route events: %w", err)
	}
	defer toValidate.Close()
	defer toNormalize.Close()
	defer toPersist.Close()
	defer toIndex.Close()
	defer toTarget.Close()

	consume(ctx, db, eventsKey(partition), func(ctx context.Context, in Entry) (bool, error) {
		if partitionOf(in.Key) != partition {
			return false, &sk.Error{Code: codeInvalid, Detail: "the key belongs to another partition"}
		}
		e, err := validate.Ask(ctx, toValidate, in)
		if err != nil {
			return false, fmt.Errorf("validate: %w", err)
		}
		if e, err = normalize.Ask(ctx, toNormalize, e); err != nil {
			return false, fmt.Errorf("normalize: %w", err)
		}
		if _, err = persist.Ask(ctx, toPersist, e); err != nil {
			return false, fmt.Errorf("persist: %w", err)
		}
		if _, err = index.Ask(ctx, toIndex, e); err != nil {
			return false, fmt.Errorf("index: %w", err)
		}
		if _, err = dispatch.Ask(ctx, toTarget, e); err != nil {
			return false, fmt.Errorf("dispatch: %w", err)
		}
		return true, nil
	})
	return nil
}

// feedJobs drives one partition's jobs. They have a stream of their own, so
// that a long job holds up no event.
func feedJobs(ctx context.Context, c *sk.Cluster, db store, partition int) error {
	toJobs, err := jobs.Router(ctx, c, advanceByKey)
	if err != nil {
		return fmt.Errorf("route jobs: %w", err)
	}
	defer toJobs.Close()

	consume(ctx, db, jobsKey(partition), func(ctx context.Context, in Entry) (bool, error) {
		return advance.Ask(ctx, toJobs, in)
	})
	return nil
}
