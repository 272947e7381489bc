# `nightbench serve --notify` and `nightbench notify` register these, and fill in the block: see docs/notifying.md.
# They act on the runs of expected-results/nightly. Each stands for a night, and is Late until it is closed.
automations:
  - name: "nightbench: mark a missed night"
    description: The night's run has neither published nor said that it failed.
    trigger:
      type: event
      posture: Proactive
      match: &runs {prefect.resource.id: "prefect.flow-run.*"}
      match_related: &nights {prefect.resource.id: prefect.tag.nightbench-night}
      for_each: [prefect.resource.id]
      after:
        - prefect.flow-run.Late
        - nightbench.flow-run.unfinished # for waits that the server has forgotten
      expect:
        - prefect.flow-run.Published
        - prefect.flow-run.Reported
        - prefect.flow-run.Missed
        - prefect.flow-run.Cancelled
      threshold: 1
      within: 21600 # seconds: by 08:00 for a run at 02:00
    actions:
      # Prefect refuses Crashed, unlike Failed, for a run that has ended. So a night is missed once at most.
      - {type: change-flow-run-state, state: CRASHED, name: Missed, message: Nothing was published in time.}

  - name: "nightbench: tell of a missed night"
    description: Sends through the block that nightbench was given.
    trigger:
      type: event
      posture: Reactive
      match: *runs
      match_related: *nights
      for_each: [prefect.resource.id]
      expect: [prefect.flow-run.Missed]
      threshold: 1
      within: 0
    actions:
      - type: send-notification
        subject: "nightbench: no results from the night of {{ (flow_run.expected_start_time | string)[:16] }} UTC"
        body: |-
          The nightly run did not publish in time, so nothing has been checked for regressions.
          Look at the runs of benchmark/nightly in Prefect:
          - Late: no worker is running.
          - None: the schedule is paused.
          - Pending or Running: it waits for a device, or hangs.
          - Crashed, Failed or Cancelled: its log says why.
