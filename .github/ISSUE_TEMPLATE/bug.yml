name: Something does not work
description: An error, a wrong answer, or a run that is too slow
body:
  - type: textarea
    id: what
    attributes:
      label: What did you do, and what happened?
      description: Name the node and the model, and paste the error if there was one.
    validations:
      required: true
  - type: textarea
    id: report
    attributes:
      label: The report for your machine
      description: >-
        In ComfyUI's LLM sidebar, press "Test and make a report…", then Copy. On the command line, run
        `resident-llm doctor --check`. It holds no keys, prompts or paths of yours.
      render: text
    validations:
      required: true
  - type: input
    id: comfyui
    attributes:
      label: ComfyUI's version, and how it is installed
      placeholder: 0.45, portable
