"""What users write: subagent files, skills, memory and drafts."""
