import { openJsonUser } from './failover/json-user.ts';
import { tellFailoverStories } from './failover/stories.ts';

tellFailoverStories(openJsonUser);
