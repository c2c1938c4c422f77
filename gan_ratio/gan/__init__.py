"""The adversarial update as a LightningModule, with its losses and networks."""
