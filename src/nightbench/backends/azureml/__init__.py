"""Jobs in Azure ML."""
